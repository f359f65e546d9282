/* One rpcgen program, to be timed on libtirpc's TCP and on rdmarpc. */

typedef opaque block<>;

program BLOCKS {
  version BLOCKS_V1 {
    void BLOCKS_NULL(void) = 0;
    block BLOCKS_READ(unsigned int) = 1;
    /* Whether the data was right. */
    bool BLOCKS_WRITE(block) = 2;
  } = 1;
} = 0x20049002;
