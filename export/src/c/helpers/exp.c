/* A compiler can vectorise this, and not a call to libm. */
static inline ${type} luxel_exp_${suffix}(${type} x) {
    const bool is_positive = x >= ${underflow};
    const ${type} bounded = luxel_select_${suffix}(x < ${overflow}, x, ${overflow});
    int32_t n;
    const ${type} p = luxel_reduce_exp_${suffix}(luxel_select_${suffix}(is_positive, bounded, 0), &n);
    /* Two factors reach the subnormals and infinity, where 2^n itself has no encoding. */
    const ${type} scale = luxel_power_of_two_${suffix}(n / 2);
    const ${type} y = luxel_multiply_add_${suffix}(p, scale, scale) * luxel_power_of_two_${suffix}(n - n / 2);
    return luxel_select_${suffix}(is_positive, y, luxel_select_${suffix}(x != x, x, 0));
}
