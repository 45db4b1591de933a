/* Stockham's transform of n complex numbers, with a pass for each prime factor of n. `roots` holds the n roots
of unity. The result is in x or in y, and that is returned. */
static double *luxel_fourier_f64(double *x, double *y, const double *roots, ptrdiff_t n) {
    for (ptrdiff_t done = 1, radix = 2; done < n; done *= radix) {
        while (n / done % radix != 0) {
            radix++;
        }
        const ptrdiff_t rest = n / done / radix;
        for (ptrdiff_t k = 0; k < done * radix; k++) {
            for (ptrdiff_t j = 0; j < rest; j++) {
                double re = 0, im = 0;
                for (ptrdiff_t part = 0, turn = 0; part < radix; part++, turn = (turn + k * rest) % n) {
                    const double *const term = x + 2 * ((k % done * radix + part) * rest + j);
                    re += term[0] * roots[2 * turn] - term[1] * roots[2 * turn + 1];
                    im += term[0] * roots[2 * turn + 1] + term[1] * roots[2 * turn];
                }
                y[2 * (k * rest + j)] = re;
                y[2 * (k * rest + j) + 1] = im;
            }
        }
        double *const other = x;
        x = y;
        y = other;
    }
    return x;
}
