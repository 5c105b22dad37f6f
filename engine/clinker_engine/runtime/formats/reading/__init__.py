"""Format-independent reading. A reader splits a file into blocks of raw fields, and `BlockConverter` types them."""
