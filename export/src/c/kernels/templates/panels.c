for (ptrdiff_t left_column = 0; left_column < n; left_column += ${width}) {
    const ptrdiff_t width = n - left_column < ${width} ? n - left_column : ${width};
    for (ptrdiff_t first = 0; first < k; first += ${depth}) {
        const ptrdiff_t depth = k - first < ${depth} ? k - first : ${depth};
        ${type} panel[${depth}][${width}] = {{0}};
        for (ptrdiff_t term = first; term < first + depth; term++) {
            for (ptrdiff_t j = left_column; j < left_column + width; j++) {
                ${find_b}panel[term - first][j - left_column] = ${b};
            }
        }
        for (ptrdiff_t top = 0; top < m; top += 4) {
            ${type} sums[4][${width}] = {{0}};
            for (ptrdiff_t term = first; term < first + depth; term++) {
                ${type} factors[4];
                for (ptrdiff_t row = 0; row < 4; row++) {
                    /* A last block that is not whole repeats its last row. */
                    const ptrdiff_t i = m % 4 == 0 || top + row < m ? top + row : m - 1;
                    factors[row] = ${a};
                }
                for (ptrdiff_t lane = 0; lane < ${width}; lane++) {
                    const ${type} packed = panel[term - first][lane];
                    sums[0][lane] = luxel_multiply_add_${suffix}(factors[0], packed, sums[0][lane]);
                    sums[1][lane] = luxel_multiply_add_${suffix}(factors[1], packed, sums[1][lane]);
                    sums[2][lane] = luxel_multiply_add_${suffix}(factors[2], packed, sums[2][lane]);
                    sums[3][lane] = luxel_multiply_add_${suffix}(factors[3], packed, sums[3][lane]);
                }
            }
            for (ptrdiff_t i = top; i < top + 4 && i < m; i++) {
                for (ptrdiff_t j = left_column; j < left_column + width; j++) {
                    ${c} = (first == 0 ? 0 : ${c}) + sums[i - top][j - left_column];
                }
            }
        }
    }
}
