// The gamma functions, from log|gamma(x)|, which each type finds in its own way.

static Wide log_gamma(real value);

// 0 where the gamma function has a pole or no value.
static int sign_of_gamma(real x) {
    Wide wave = sine_of_half_turns(x);
    if (is_nan(x) | is_zero(x) | (is_negative(x) & (wave.zero | wave.nan)))
        return 0;
    return (is_negative(x) & wave.negative) ? -1 : 1;
}

BUILTIN real lgamma(real x) { return size_of(x) == INFINITE ? INFINITY : rounded(log_gamma(x)); }

BUILTIN real lgamma_r(real x, int *sign) {
    *sign = sign_of_gamma(x);
    return lgamma(x);
}

BUILTIN real tgamma(real x) {
    int sign = sign_of_gamma(x);
    Wide result = signed_as(sign < 0, e_to(log_gamma(x), true));
    return is_zero(x) ? with_sign(is_negative(x), INFINITE) : nan_if(!sign, rounded(result));
}
