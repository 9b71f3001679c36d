// twice.zip holds the twice.v and manifest.json that ndpipe 0.1 wrote for this, with --bus-bits=32.
kernel void twice(global int *x) { x[get_global_id(0)] = 2 * get_global_id(0); }
