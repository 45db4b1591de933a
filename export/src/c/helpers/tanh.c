/* -t / (2 + t) with t = exp(-2|x|) - 1, which neither overflows nor cancels. */
static inline ${type} luxel_tanh_${suffix}(${type} x) {
    const ${type} exponent = -2 * fabs${libm}(x);
    int32_t n;
    const ${type} p = luxel_reduce_exp_${suffix}(luxel_select_${suffix}(exponent > -40, exponent, -40), &n);
    const ${type} scale = luxel_power_of_two_${suffix}(n);
    const ${type} t = luxel_multiply_add_${suffix}(scale, p, scale - 1);
    return luxel_select_${suffix}(x != x, x, copysign${libm}(t / (t + 2), x));
}
