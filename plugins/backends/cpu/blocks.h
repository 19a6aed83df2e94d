/* Large products, a block at a time. A block of `b` is packed once and stays in a thread's cache
 * while blocks of `a` pass by. Sums are split by depth alone, so any cut gives the same bits. */
#ifndef CPU_BLOCKS_H
#define CPU_BLOCKS_H

#include "cpu.h"

/* A thread's copies. They are the same memory for every product, which keeps them in the cache. */
typedef struct Packs {
    _Alignas(64) float b[BLOCK_DEPTH * BLOCK_COLUMNS];
    float a[BLOCK_ROWS * BLOCK_DEPTH];
    const float *origin; /* of what `b` holds, within one job of the pool */
    int64_t columns;
} Packs;

/* Whether it has so few columns that it is better made transposed, as the functions below do. */
bool is_narrow(const Kernels *kernels, const Product *product);

/* In all of these, `a` and `b` each need a stride of 1. */
void multiply_alone(const Kernels *kernels, const Product *product, Packs *packs);

/* Products of one size. `locate` sets the data of the matrices of one. */
typedef struct Products {
    Product each;
    int64_t count;
    void (*locate)(const void *context, int64_t number, Product *product);
    const void *context;
} Products;

void multiply_together(const Cpu *cpu, const Kernels *kernels, const Products *products);

#endif
