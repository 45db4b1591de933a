double *const roots = work + 4 * n;
for (ptrdiff_t k = 0; k < n; k++) {
    /* The angle is taken from the nearest half turn, so that the roots on the real axis are exact. */
    const ptrdiff_t halves = (4 * k + n) / (2 * n);
    const double angle = 3.141592653589793 * (double)(2 * k - halves * n) / (double)n;
    roots[2 * k] = halves == 1 ? -cos(angle) : cos(angle);
    roots[2 * k + 1] = ${sign}(halves == 1 ? -sin(angle) : sin(angle));
}
for (ptrdiff_t signal = 0; signal < signals; signal++) {
    const ${type} *const from = x + signal * x_len;
    for (ptrdiff_t at = 0; at < 2 * n; at++) {
        work[at] = ${load};
    }
    const double *const result = luxel_fourier_f64(work, work + 2 * n, roots, n);
    for (ptrdiff_t at = 0; at < y_len; at++) {
        y[signal * y_len + at] = (${type})${store};
    }
}
