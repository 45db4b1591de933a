/* Checks the exported surrogate against Luxel's own numbers, and times it. It exits with 1 if they differ. */

#include <math.h>
#include <stdio.h>
#include <time.h>

#include "surrogate.h"

/* Five numbers for each point: its two coordinates, the value, and the Jacobian. */
static const double table[] = {
    /* ROWS */
};

enum { POINTS = sizeof table / sizeof table[0] / 5 };

static surrogate_value_scratch value_scratch;
static surrogate_jacobian_scratch jacobian_scratch;

/* Gives the value alone, and then the value and the Jacobian from one call. */
static int evaluate(int point, bool alone, float results[4]) {
    const float x[2] = {(float)table[5 * point], (float)table[5 * point + 1]};
    return alone ? surrogate_value(x, results, &value_scratch)
                 : surrogate_jacobian(x, results + 1, results + 2, &jacobian_scratch);
}

static double microseconds_for_a_call(bool alone) {
    const clock_t start = clock();
    float results[4];
    long calls = 0;
    while (clock() - start < CLOCKS_PER_SEC / 5) {
        for (int i = 0; i < 1000; i++, calls++) {
            evaluate(i % POINTS, alone, results);
        }
    }
    return 1e6 * (double)(clock() - start) / CLOCKS_PER_SEC / (double)calls;
}

int main(void) {
    int differences = 0;
    for (int point = 0; point < POINTS; point++) {
        const double *const row = table + 5 * point;
        const double expected[4] = {row[2], row[2], row[3], row[4]};
        float results[4];
        if (evaluate(point, true, results) != SURROGATE_OK || evaluate(point, false, results) != SURROGATE_OK) {
            return 1;
        }
        for (int i = 0; i < 4; i++) {
            if (!(fabs(results[i] - expected[i]) <= 1e-5 * (1 + fabs(expected[i])))) {
                printf("point %d: got %.8g where Luxel has %.8g\n", point, results[i], expected[i]);
                differences++;
            }
        }
    }
    if (differences > 0) {
        return 1;
    }
    printf("the value and the Jacobian agree with Luxel's at %d points\n", POINTS);
    printf("value: %.3f us\n", microseconds_for_a_call(true));
    printf("value and Jacobian: %.3f us\n", microseconds_for_a_call(false));
    return 0;
}
