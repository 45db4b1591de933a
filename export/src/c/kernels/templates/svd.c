double *const v = w + m * n, *const values = v + n * n, *const sorted = values + n;
luxel_jacobi_f64(w, m, n);
for (ptrdiff_t j = 0; j < n; j++) {
    double squares = 0;
    for (ptrdiff_t i = 0; i < m; i++) {
        squares += w[i * n + j] * w[i * n + j];
    }
    values[j] = sqrt(squares);
}
for (ptrdiff_t j = 0; j < n; j++) {
    const double side = luxel_orient_f64(v + j, n, ${near_largest});
    ptrdiff_t place = 0;
    for (ptrdiff_t k = 0; k < n; k++) {
        place += values[k] > values[j] || (values[k] == values[j] && k < j);
    }
    out[m * n + place] = (${type})(values[j] * unit);
    for (ptrdiff_t i = 0; i < n; i++) {
        out[(m + 1 + i) * n + place] = (${type})(side * v[i * n + j]);
    }
    for (ptrdiff_t i = 0; i < m; i++) {
        sorted[i * n + place] = side * w[i * n + j];
    }
}
/* Unlike a division by the singular values, this also gives the vectors of those that are zero. */
luxel_householder_f64(sorted, m, n, w);
for (ptrdiff_t at = 0; at < m * n; at++) {
    out[at] = (${type})w[at];
}
