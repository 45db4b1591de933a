// Combines the values of a block's threads in a fixed order, and gives each the result. `combine` must ignore zeros.
template <class F> DEVICE double across_block(double value, F combine) {
    __shared__ double of_warps[32];
    const auto across_warp = [&] {
#pragma unroll
        for (int bit = 1; bit < 32; bit *= 2) value = combine(value, __shfl_xor_sync(~0u, value, bit));
    };
    across_warp();
    if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = value;
    __syncthreads();
    value = threadIdx.x % 32 < blockDim.x / 32 ? of_warps[threadIdx.x % 32] : 0;
    __syncthreads();
    across_warp();
    return value;
}

DEVICE double sum_across_block(double value) {
    return across_block(value, [](double a, double b) { return a + b; });
}

DEVICE double largest_across_block(double value) {
    return across_block(value, [](double a, double b) { return greater(a, b); });
}
