/* Calls the shared library from C: first wrongly, and then from several threads at once. */

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "surrogate.h"

#define THREADS 4

typedef struct {
    const Surrogate *surrogate;
    double x[SURROGATE_INPUTS];
    double y[SURROGATE_OUTPUTS];
} Job;

static void expect(SurrogateStatus wanted, SurrogateStatus status) {
    if (status != wanted) {
        fprintf(stderr, "unexpected status %d: %s\n", (int)status, surrogate_last_error());
        exit(EXIT_FAILURE);
    }
    if (status != SURROGATE_OK) {
        printf("status %d: %s\n", (int)status, surrogate_last_error());
    }
}

static void *predict(void *argument) {
    Job *job = (Job *)argument;
    expect(SURROGATE_OK,
           surrogate_predict(job->surrogate, job->x, SURROGATE_INPUTS, job->y, SURROGATE_OUTPUTS));
    return NULL;
}

int main(void) {
    Surrogate *surrogate;
    expect(SURROGATE_OK, surrogate_new(&surrogate));

    double x[3] = {0}, y[1];
    Surrogate *damaged;
    expect(SURROGATE_BAD_ARGUMENT, surrogate_predict(surrogate, x, 3, y, 1));
    expect(SURROGATE_ERROR, surrogate_from_bytes("oops", 4, &damaged));
    expect(SURROGATE_PANIC, surrogate_test_panic());

    Job jobs[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        Job job = {surrogate, {0.5 * i, 1.0}, {0}};
        jobs[i] = job;
        if (pthread_create(&threads[i], NULL, predict, &jobs[i]) != 0) {
            fputs("cannot start a thread\n", stderr);
            return EXIT_FAILURE;
        }
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        printf("%.17g %.17g -> %.17g\n", jobs[i].x[0], jobs[i].x[1], jobs[i].y[0]);
    }
    surrogate_free(surrogate);
    return EXIT_SUCCESS;
}
