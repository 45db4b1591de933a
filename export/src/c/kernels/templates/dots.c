for (ptrdiff_t i = 0; i < m; i++) {
    for (ptrdiff_t j = 0; j < n; j++) {
        ${sum} sums[${lanes}] = {0}, total = 0;
        for (ptrdiff_t first = 0; first + ${lanes} <= k; first += ${lanes}) {
            LUXEL_LANES for (ptrdiff_t lane = 0; lane < ${lanes}; lane++) {
                const ptrdiff_t term = first + lane;
                sums[lane] = luxel_multiply_add_${sum_suffix}((${sum})${a}, (${sum})${b}, sums[lane]);
            }
        }
        for (ptrdiff_t term = k - k % ${lanes}; term < k; term++) {
            total = luxel_multiply_add_${sum_suffix}((${sum})${a}, (${sum})${b}, total);
        }
        for (ptrdiff_t lane = 0; lane < ${lanes} / 2; lane++) {
            total += sums[lane] + sums[lane + ${lanes} / 2];
        }
        ${c} = (${type})total;
    }
}
