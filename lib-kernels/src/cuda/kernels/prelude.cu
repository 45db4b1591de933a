// What every kernel can use. Each function means what it does on the CPU.

#define DEVICE __device__ __forceinline__

// Sizes or strides, passed as 64 bits and read as the kernel's index type.
template <class I, int N> struct List {
    long long values[N];
    static constexpr int LEN = N;
    DEVICE I operator[](int axis) const { return I(values[axis]); }
    DEVICE I quotient(I index, int axis) const { return index / I(values[axis]); }
};

// Sizes with their reciprocals. A GPU has no instruction that divides integers.
template <class I, int N> struct Sizes : List<I, N> {
    struct {
        unsigned multiplier, shift;
    } reciprocals[N];
    DEVICE I quotient(I index, int axis) const {
        if (sizeof(I) > 4) return List<I, N>::quotient(index, axis);
        return __umulhi(2 * unsigned(index), reciprocals[axis].multiplier) >> reciprocals[axis].shift;
    }
};

// An operand with one value at every index.
template <class T> struct alignas(8) Value {
    T value;
    template <class I> DEVICE T operator[](I) const { return value; }
};

template <class I, int N> struct Indices {
    I along[N];
};

template <template <class, int> class Shape, class I, int N> DEVICE Indices<I, N> unravel(I index, const Shape<I, N>& shape) {
    Indices<I, N> at;
#pragma unroll
    for (int axis = N - 1; axis > 0; axis--) {
        const I outer = shape.quotient(index, axis);
        at.along[axis] = index - outer * shape[axis];
        index = outer;
    }
    at.along[0] = index;
    return at;
}

template <class I, int N> DEVICE I offset(const Indices<I, N>& at, const List<I, N>& strides) {
    I total = 0;
#pragma unroll
    for (int axis = 0; axis < N; axis++) total += at.along[axis] * strides[axis];
    return total;
}

// Integers wrap, which C++ promises only for unsigned ones.
using Word = unsigned long long;
template <class T> DEVICE T plus(T a, T b) { return a + b; }
template <class T> DEVICE T minus(T a, T b) { return a - b; }
template <class T> DEVICE T times(T a, T b) { return a * b; }
DEVICE long long plus(long long a, long long b) { return Word(a) + Word(b); }
DEVICE long long minus(long long a, long long b) { return Word(a) - Word(b); }
DEVICE long long times(long long a, long long b) { return Word(a) * Word(b); }

// The type of a long sum of T. In a float, small terms that follow a large one would be lost.
template <class T> struct Widened {
    using Type = T;
};
template <> struct Widened<float> {
    using Type = double;
};
template <class T> using Wide = typename Widened<T>::Type;

template <class T> DEVICE T negated(T x) { return times(T(-1), x); }
template <class T> DEVICE T magnitude(T x) { return x <= T(0) ? minus(T(0), x) : x; }
template <class T> DEVICE T sign(T x) { return x > T(0) ? T(1) : x < T(0) ? T(-1) : x; }
template <class T> DEVICE T square(T x) { return times(x, x); }
template <class T> DEVICE T relu(T x) { return x <= T(0) ? T(0) : x; }

template <class T> DEVICE bool is_finite(T x) { return x - x == T(0); }

template <class T> DEVICE T sigmoid(T x) {
    const T decay = exp(-fabs(x));
    return (x < T(0) ? decay : T(1)) / (T(1) + decay);
}

// These pass NaN on.
template <class T> DEVICE T greater(T a, T b) { return a > b || a != a ? a : b; }
template <class T> DEVICE T lesser(T a, T b) { return a < b || a != a ? a : b; }

// Whether `x` replaces `best` in a search for the first maximum or first NaN.
template <class T> DEVICE bool beats(T x, T best) { return x > best || (x != x && best == best); }

// To an integer it rounds towards zero and saturates, and NaN becomes zero.
template <class T> DEVICE T convert(double x) { return T(x); }
template <> DEVICE long long convert<long long>(double x) { return x != x ? 0 : __double2ll_rz(x); }
template <> DEVICE unsigned char convert<unsigned char>(double x) {
    return x >= 255 ? 255 : x > 0 ? int(x) : 0;
}
