/* Heapsort needs no memory. Ties go by index, which makes it stable.
   The heap holds the first `count` so far, and an element that comes before its root replaces that. */
for (ptrdiff_t j = 0; j < count; j++) {
    to[j * stride] = j;
}
for (ptrdiff_t start = count / 2, next = count, end = count; next < n || end > 1;) {
    int64_t own;
    if (start > 0) {
        own = to[--start * stride];
    } else if (next < n) {
        const int64_t later = to[0];
        own = next++;
        if (!${child_after_own}) {
            continue;
        }
    } else {
        own = to[--end * stride];
        to[end * stride] = to[0];
    }
    ptrdiff_t parent = start;
    for (ptrdiff_t child = 2 * parent + 1; child < end; child = 2 * parent + 1) {
        const int64_t left = to[child * stride], right = to[(child + 1 < end ? child + 1 : child) * stride];
        child += ${right_after_left};
        const int64_t later = to[child * stride];
        if (!${child_after_own}) {
            break;
        }
        to[parent * stride] = later;
        parent = child;
    }
    to[parent * stride] = own;
}
