const T mean = T(0.5) * a(matrix, row, column) + T(0.5) * a(matrix, column, row);
if (!is_finite(mean)) refuse(matrix, false);
// The indices are exchanged, since `w` has dense columns.
w(matrix, column, row) = mean;
y(matrix, row, column) = 0;
