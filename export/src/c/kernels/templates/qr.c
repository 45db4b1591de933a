double *const q = w + (m + 2) * n;
luxel_householder_f64(w, m, n, q);
for (ptrdiff_t at = 0; at < m * n; at++) {
    out[at] = (${type})q[at];
}
for (ptrdiff_t i = 0; i < n; i++) {
    const double pivot = w[m * n + i];
    for (ptrdiff_t j = 0; j < n; j++) {
        const double element = j < i ? 0 : j == i ? fabs(pivot) : pivot < 0 ? -w[i * n + j] : w[i * n + j];
        out[(m + i) * n + j] = (${type})(element * unit);
    }
}
