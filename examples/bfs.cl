// One level of a breadth-first search. The host launches it until `changed` stays clear.
// The edges into node n come from sources[starts[n]] up to sources[starts[n + 1] - 1].
// Levels are read from one buffer and written to another, so no work-item sees another's store.
__kernel void expand(__global const int *restrict starts, __global const int *restrict sources,
                     __global const int *restrict level, __global int *restrict next_level,
                     __global int *restrict changed, int depth) {
    size_t node = get_global_id(0);
    int found = level[node];
    if (found < 0) {
        int end = starts[node + 1];
        for (int edge = starts[node]; edge < end; edge++) {
            if (level[sources[edge]] == depth) {
                found = depth + 1;
                *changed = 1;
                break;
            }
        }
    }
    next_level[node] = found;
}
