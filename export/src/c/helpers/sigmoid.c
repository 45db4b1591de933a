static inline ${type} luxel_sigmoid_${suffix}(${type} x) {
    const ${type} decay = luxel_exp_${suffix}(-fabs${libm}(x));
    return luxel_select_${suffix}(x < 0, decay, 1) / (1 + decay);
}
