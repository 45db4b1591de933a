// A block writes one column of R, and then makes that of Q in its place. Their signs give R a diagonal that is not
// negative.
const Index column = job % columns, matrix = job / columns;
const int exponent = notes(matrix, EXPONENT, column);
const auto each_from = [&](Index first, auto visit) {
#pragma unroll 4
    for (Index row = threadIdx.x; row < rows; row += blockDim.x)
        if (row >= first) visit(row, w(matrix, row, column));
};
each_from(0, [&](Index row, double& x) {
    const double pivot = row < columns ? notes(matrix, DIAGONAL, row) : 0;
    const T entry = ldexp(row > column ? 0 : row == column ? fabs(pivot) : pivot < 0 ? -x : x, exponent);
    if (row < columns) r(matrix, row, column) = entry;
    if (!is_finite(entry)) refuse(matrix, false);
    x = row != column ? 0 : pivot < 0 ? -1 : 1;
});
for (Index k = column; k >= 0; k--) {
    double overlap = 0;
    each_from(k, [&](Index row, double x) { overlap = fma(v(matrix, row, k), x, overlap); });
    overlap = notes(matrix, SCALE, k) * sum_across_block(overlap);
    each_from(k, [&](Index row, double& x) { x = fma(-overlap, v(matrix, row, k), x); });
}
each_from(0, [&](Index row, double x) { q(matrix, row, column) = x; });
