const Index position = i % len, start = offset(unravel(i / len, lines_shape), lines_strides);
const long long key = x[start + position * step[0]];
if (position > 0 && x[start + (position - 1) * step[0]] > key) *is_needed = 1;
put(i / len, position, key, position);
