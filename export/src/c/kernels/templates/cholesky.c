bool is_refused = false;
const bool overflows = false;
for (ptrdiff_t i = 0; i < n && !is_refused; i++) {
    for (ptrdiff_t j = 0; j < n; j++) {
        out[i * n + j] = 0;
    }
    for (ptrdiff_t j = 0; j <= i; j++) {
        double terms = 0;
        for (ptrdiff_t k = 0; k < j; k++) {
            terms += (double)out[i * n + k] * (double)out[j * n + k];
        }
        const ${type} rest = (${type})(0.5 * (double)a[i * n + j] + 0.5 * (double)a[j * n + i] - terms);
        out[i * n + j] = j < i ? rest / out[j * n + j] : sqrt${libm}(rest);
        is_refused = j == i && !luxel_is_pivot_${suffix}(rest, terms);
    }
}
