// What the modules of bits.v compute. The model runs these, and `--check` compares.

uint crc32(uint crc, uint word) {
    crc ^= word;
    for (int k = 0; k < 32; k++)
        crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320 : 0);
    return crc;
}

uchar gcd(uchar a, uchar b) {
    while (a != b) {
        if (a > b)
            a -= b;
        else
            b -= a;
    }
    return a;
}
