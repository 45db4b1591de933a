/* Crout's order: each element takes all of its terms at once, so that they make one sum in double. */
bool is_refused = false, overflows = false;
for (ptrdiff_t at = 0; at < n * n + n; at++) {
    out[at] = at < n * n ? a[at] : (${type})(at - n * n);
}
for (ptrdiff_t k = 0; k < n && !is_refused; k++) {
    ptrdiff_t best = k;
    for (ptrdiff_t i = k; i < n; i++) {
        double rest = (double)out[i * n + k];
        for (ptrdiff_t j = 0; j < k; j++) {
            rest -= (double)out[i * n + j] * (double)out[j * n + k];
        }
        out[i * n + k] = (${type})rest;
        best = fabs${libm}(out[i * n + k]) > fabs${libm}(out[best * n + k]) ? i : best;
    }
    /* The order of the rows, which is kept below the factors, moves with them. */
    for (ptrdiff_t j = 0; j <= n; j++) {
        const ptrdiff_t upper = j < n ? k * n + j : n * n + k, lower = j < n ? best * n + j : n * n + best;
        const ${type} moved = out[upper];
        out[upper] = out[lower];
        out[lower] = moved;
    }
    const ${type} pivot = out[k * n + k];
    double terms = 0;
    for (ptrdiff_t j = 0; j < k; j++) {
        terms += fabs((double)out[k * n + j] * (double)out[j * n + k]);
    }
    is_refused = !luxel_is_pivot_${suffix}(fabs${libm}(pivot), terms);
    overflows = !isfinite(pivot);
    for (ptrdiff_t i = k + 1; i < n; i++) {
        double rest = (double)out[k * n + i];
        for (ptrdiff_t j = 0; j < k; j++) {
            rest -= (double)out[k * n + j] * (double)out[j * n + i];
        }
        out[k * n + i] = (${type})rest;
        out[i * n + k] /= pivot;
    }
}
