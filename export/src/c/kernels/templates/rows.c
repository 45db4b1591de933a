for (ptrdiff_t i = 0; i < m; i++) {
    for (ptrdiff_t first = 0; first < n; first += ${lanes}) {
        const ptrdiff_t width = n - first < ${lanes} ? n - first : ${lanes};
        ${sum} sums[${lanes}] = {0};
        for (ptrdiff_t term = 0; term < k; term++) {
            for (ptrdiff_t lane = 0; lane < width; lane++) {
                const ptrdiff_t j = first + lane;
                sums[lane] = luxel_multiply_add_${sum_suffix}((${sum})${a}, (${sum})${b}, sums[lane]);
            }
        }
        for (ptrdiff_t j = first; j < first + width; j++) {
            ${c} = (${type})sums[j - first];
        }
    }
}
