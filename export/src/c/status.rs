//! What an exported function returns.

/// Each status's name after the library's, and its message. Its position is its number, which callers keep.
pub const STATUSES: [(&str, &str); 8] = [
    ("OK", "success"),
    ("BAD_INDEX", "an index is out of range"),
    ("SINGULAR", "a matrix is singular"),
    ("INDEFINITE", "a matrix is not positive definite"),
    ("NOT_FINITE", "a matrix holds NaN or infinity, or overflows"),
    ("STEP_LIMIT", "a loop has not ended within its limit of steps"),
    ("TAPE_FULL", "a differentiated loop takes more steps than the scratch can keep"),
    ("CHECK_FAILED", "a check has failed: a solve could not finish, or an input is not allowed"),
];
