// A block scales its column by a power of two, to about one. That changes no reflection, and keeps their sums in range.
const Index column = job % columns, matrix = job / columns;
double largest = 0;
for (Index row = threadIdx.x; row < rows; row += blockDim.x) largest = greater(largest, fabs(double(a(matrix, row, column))));
largest = largest_across_block(largest);
if (!is_finite(largest)) refuse(matrix, false);
const int exponent = largest > 0 && is_finite(largest) ? ilogb(largest) : 0;
for (Index row = threadIdx.x; row < rows; row += blockDim.x) w(matrix, row, column) = ldexp(double(a(matrix, row, column)), -exponent);
if (threadIdx.x == 0) notes(matrix, EXPONENT, column) = exponent;
