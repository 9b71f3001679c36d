"""What a host program compiles against and loads: the library, the loader and the headers."""
