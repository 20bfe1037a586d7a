# As source, since a compiled module fits only the compiler that made it.
install_headers('inspan.f90')
