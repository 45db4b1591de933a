bool is_checking = !unit && i % columns == 0;
for (Index row = 0; row < n; row++) {
    y[in_order(row)] = b[in_order(row)];
    if (!is_checking) continue;
    const T pivot = fabs(a[start + row * n + row]);
    is_checking = is_pivot(pivot, 0);
    if (!is_checking) refuse(matrix, is_finite(pivot));
}
substitute(upper, unit, in_order);
