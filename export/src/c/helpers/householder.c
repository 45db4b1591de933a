/* Applies the reflection in column k of w to a column x of another m x n matrix. */
static void luxel_reflect(const double *w, ptrdiff_t m, ptrdiff_t n, ptrdiff_t k, double scale, double *x) {
    double overlap = x[k * n];
    for (ptrdiff_t i = k + 1; i < m; i++) {
        overlap += w[i * n + k] * x[i * n];
    }
    overlap *= scale;
    x[k * n] -= overlap;
    for (ptrdiff_t i = k + 1; i < m; i++) {
        x[i * n] -= overlap * w[i * n + k];
    }
}

/* Replaces the m x n matrix w with reflections and, above its diagonal, R. Its row m gets R's diagonal, and its
row m + 1 the reflections' scales. Then q gets Q, with the signs that a positive diagonal needs. */
static void luxel_householder_f64(double *w, ptrdiff_t m, ptrdiff_t n, double *q) {
    double *const diagonal = w + m * n, *const scales = diagonal + n;
    for (ptrdiff_t k = 0; k < n; k++) {
        double unit = 0, squares = 0;
        for (ptrdiff_t i = k + 1; i < m; i++) {
            unit = fmax(unit, fabs(w[i * n + k]));
        }
        diagonal[k] = w[k * n + k];
        scales[k] = 0;
        if (unit > 0) {
            unit = fmax(unit, fabs(diagonal[k]));
            for (ptrdiff_t i = k; i < m; i++) {
                squares += (w[i * n + k] / unit) * (w[i * n + k] / unit);
            }
            const double head = diagonal[k] / unit, image = head > 0 ? -sqrt(squares) : sqrt(squares);
            for (ptrdiff_t i = k + 1; i < m; i++) {
                w[i * n + k] = w[i * n + k] / unit / (head - image);
            }
            diagonal[k] = image * unit;
            scales[k] = (image - head) / image;
        }
        for (ptrdiff_t j = k + 1; j < n; j++) {
            luxel_reflect(w, m, n, k, scales[k], w + j);
        }
    }
    for (ptrdiff_t j = 0; j < n; j++) {
        for (ptrdiff_t i = 0; i < m; i++) {
            q[i * n + j] = i != j ? 0 : diagonal[j] < 0 ? -1 : 1;
        }
        for (ptrdiff_t k = j; k >= 0; k--) {
            luxel_reflect(w, m, n, k, scales[k], q + j);
        }
    }
}
