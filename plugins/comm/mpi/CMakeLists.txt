find_package(MPI QUIET COMPONENTS C)
if(NOT MPI_C_FOUND)
  message(STATUS "Leaving out the communicator mpi: it needs an MPI library")
  return()
endif()

trainhost_ship_plugin(mpi SOURCES mpi.c LIBRARIES MPI::MPI_C)
# MPI leaves threads and exit handlers behind, so it must stay loaded.
target_link_options(mpi_plugin PRIVATE LINKER:-z,nodelete)
