// The common functions for the type T.

BUILTIN T min(T x, T y) { return y < x ? y : x; }
BUILTIN T max(T x, T y) { return x < y ? y : x; }

// As fmin(fmax(x, least), most): a NaN gives way to the other operand.
BUILTIN T clamp(T x, T least, T most) {
    T raised = (x < least) | isnan(x) ? least : x;
    return (most < raised) | isnan(raised) ? most : raised;
}

BUILTIN T degrees(T x) { return x * (T)(180 / M_PI); }
BUILTIN T radians(T x) { return x * (T)(M_PI / 180); }
BUILTIN T mix(T x, T y, T a) { return x + (y - x) * a; }
BUILTIN T step(T edge, T x) { return x < edge ? (T)0 : (T)1; }

BUILTIN T smoothstep(T edge0, T edge1, T x) {
    T t = clamp((x - edge0) / (edge1 - edge0), (T)0, (T)1);
    return t * t * (3 - (t + t));
}

BUILTIN T sign(T x) { return x > 0 ? (T)1 : x < 0 ? (T)-1 : x == 0 ? x : (T)0; }
