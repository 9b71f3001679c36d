// Calls two Verilog modules as functions.
//
//   ndpipe run examples/rtl/checksums.cl --library examples/rtl/bits.xml --check \
//       --global 4 words=1,2,3,3084 sums=zeros:4 divisors=zeros:4

uint crc32(uint crc, uint word);
uchar gcd(uchar a, uchar b);

__kernel void checksums(__global const uint *restrict words, __global uint *restrict sums,
                        __global uchar *restrict divisors) {
    size_t i = get_global_id(0);
    uint word = words[i];
    sums[i] = ~crc32(~0u, word);
    uchar low = word, high = word >> 8;
    divisors[i] = low && high ? gcd(low, high) : 0;
}
