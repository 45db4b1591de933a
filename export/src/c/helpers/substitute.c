/* Solves in a triangle whose element (i, j) is a[i * down + j * across]. The unknowns are `stride` apart. */
static void luxel_substitute_${suffix}(const ${type} *a, ptrdiff_t down, ptrdiff_t across, ptrdiff_t n, bool is_upper, bool is_unit, ${type} *x, ptrdiff_t stride) {
    for (ptrdiff_t step = 0; step < n; step++) {
        const ptrdiff_t i = is_upper ? n - 1 - step : step;
        const ptrdiff_t first = is_upper ? i + 1 : 0;
        double rest = (double)x[i * stride];
        for (ptrdiff_t j = first; j < first + step; j++) {
            rest -= (double)a[i * down + j * across] * (double)x[j * stride];
        }
        x[i * stride] = is_unit ? (${type})rest : (${type})rest / a[i * (down + across)];
    }
}
