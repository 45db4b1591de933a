// Each block finds the reflection that clears the first column below its first row. The first block stores it, and
// each of the others applies it to its own column.
const Index column = job % columns, matrix = job / columns;
const auto each_below = [&](auto visit) {
#pragma unroll 4
    for (Index row = 1 + threadIdx.x; row < rows; row += blockDim.x) visit(row, w(matrix, row, 0));
};
const double top = w(matrix, 0, 0), own_top = w(matrix, 0, column);
double largest = 0, squares = 0, overlap = 0;
each_below([&](Index, double x) { largest = greater(largest, fabs(x)); });
largest = largest_across_block(largest);

// In this unit no square that matters underflows.
const bool is_clear = largest == 0;
const double unit = is_clear ? 1 : greater(largest, fabs(top)), head = top / unit;
each_below([&](Index row, double x) {
    squares += square(x / unit);
    overlap += x / unit * w(matrix, row, column);
});
const double length = sqrt(square(head) + sum_across_block(squares));
const double image = is_clear ? head : head > 0 ? -length : length;
const double scale = is_clear ? 0 : (image - head) / image, shrink = is_clear ? 0 : 1 / (head - image);
overlap = scale * (own_top + shrink * sum_across_block(overlap));
if (column == 0) {
    each_below([&](Index row, double x) { v(matrix, row, 0) = x / unit * shrink; });
    if (threadIdx.x == 0) v(matrix, 0, 0) = 1, notes(matrix, SCALE, 0) = scale, notes(matrix, DIAGONAL, 0) = image * unit;
} else {
    each_below([&](Index row, double x) { w(matrix, row, column) -= overlap * (x / unit * shrink); });
    if (threadIdx.x == 0) w(matrix, 0, column) = own_top - overlap;
}
