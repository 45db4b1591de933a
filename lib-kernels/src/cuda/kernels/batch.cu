// Matrices of any strides. `P` is a pointer or a `Value`.
template <class P> struct Batch {
    P start;
    Index step, down, across;
    DEVICE decltype(auto) operator()(Index matrix, Index row, Index column) const {
        return start[matrix * step + row * down + column * across];
    }
    DEVICE bool has_dense_columns() const { return down == 1 || down == -1; }
};

template <class P> DEVICE Batch<P> batch(P start, const List<Index, 3>& strides) {
    return {start, strides[0], strides[1], strides[2]};
}
