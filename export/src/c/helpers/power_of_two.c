static inline ${type} luxel_power_of_two_${suffix}(int32_t n) {
    const ${bits} bits = (${bits})(n + ${bias}) << ${mantissa};
    ${type} power;
    memcpy(&power, &bits, sizeof power);
    return power;
}
