double *const v = w + n * n, *const values = v + n * n, *const part = values + n;
double squares = 0;
for (ptrdiff_t at = 0; at < n * n; at++) {
    part[at] = 0.5 * w[at] + 0.5 * w[at % n * n + at / n];
    squares += part[at] * part[at];
}
/* This shift makes the matrix positive definite, so that its singular vectors are eigenvectors. */
for (ptrdiff_t at = 0; at < n * n; at++) {
    w[at] = part[at] + (at / n == at % n ? 1.25 * sqrt(squares) : 0);
}
luxel_jacobi_f64(w, n, n);
for (ptrdiff_t j = 0; j < n; j++) {
    values[j] = 0;
    for (ptrdiff_t at = 0; at < n * n; at++) {
        values[j] += v[at / n * n + j] * part[at] * v[at % n * n + j];
    }
}
for (ptrdiff_t j = 0; j < n; j++) {
    const double side = luxel_orient_f64(v + j, n, ${near_largest});
    ptrdiff_t place = 0;
    for (ptrdiff_t k = 0; k < n; k++) {
        place += values[k] < values[j] || (values[k] == values[j] && k < j);
    }
    out[n * n + place] = (${type})(values[j] * unit);
    for (ptrdiff_t i = 0; i < n; i++) {
        out[i * n + place] = (${type})(side * v[i * n + j]);
    }
}
