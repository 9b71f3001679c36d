typedef struct {
    int key;
    short weight;
    uchar tag;
} Item;

Item merged(Item a, Item b) {
    a.key += b.key;
    a.weight ^= b.weight;
    a.tag = b.tag;
    return a;
}

kernel void fold(global Item *items, global const int *restrict p, int n) {
    for (int i = 0; i < n; i++) items[p[i]] = merged(items[p[i]], items[i]);
}

kernel void exchange(global Item *items, global const int *restrict p, int n) {
    Item kept[4] = {{0}};
    for (int i = 0; i < n; i++) {
        Item old = kept[p[i] & 3];
        kept[p[i] & 3] = items[i];
        items[i] = old;
        items[i].tag += 1;
    }
}
