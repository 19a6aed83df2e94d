# What is installed beside the programs and the SDK, and the Debian packages of it all.
set(share ${CMAKE_BINARY_DIR}/share)

# The host writes its own man page and schema, unless it cannot run on this machine.
if(NOT CMAKE_CROSSCOMPILING AND NOT TRAINHOST_SANITIZE)
  get_property(shipped GLOBAL PROPERTY TRAINHOST_SHIPPED)
  file(MAKE_DIRECTORY ${share}/man/man1 ${share}/trainhost)
  add_custom_command(OUTPUT ${share}/man/man1/trainhost.1 ${share}/trainhost/run.schema.json
    COMMAND trainhost manual > ${share}/man/man1/trainhost.1
    COMMAND ${CMAKE_COMMAND} -E env --unset=TRAINHOST_PLUGIN_PATH $<TARGET_FILE:trainhost> schema
            > ${share}/trainhost/run.schema.json
    DEPENDS trainhost ${shipped} VERBATIM)
  add_custom_target(generated_docs ALL DEPENDS ${share}/man/man1/trainhost.1)
  install(FILES ${share}/man/man1/trainhost.1 DESTINATION share/man/man1)
  install(FILES ${share}/trainhost/run.schema.json DESTINATION share/trainhost)
endif()

install(FILES completion.bash DESTINATION share/bash-completion/completions RENAME trainhost)
install(FILES completion.zsh DESTINATION share/zsh/vendor-completions RENAME _trainhost)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/examples DESTINATION share/trainhost USE_SOURCE_PERMISSIONS)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION share/doc/trainhost)
install(FILES ${PROJECT_SOURCE_DIR}/README.md DESTINATION share/doc/trainhost)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION share/doc/trainhost RENAME copyright)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The trainhost authors")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_COMPONENTS_ALL main)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_MAIN_PACKAGE_NAME trainhost)
set(CPACK_DEBIAN_MAIN_DESCRIPTION "The host, its plugins for the CPU, and the headers for new ones.")
set(CPACK_DEBIAN_MAIN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_MAIN_PACKAGE_RECOMMENDS "ca-certificates")
set(CPACK_DEBIAN_MAIN_PACKAGE_SUGGESTS "cmake, gcc | c-compiler")
if(TARGET mpi_plugin)
  set(CPACK_DEBIAN_MAIN_PACKAGE_DEPENDS openmpi-bin) # --ranks starts mpirun
endif()
if(TARGET cuda_plugin)
  list(APPEND CPACK_COMPONENTS_ALL cuda)
endif()
# NVIDIA's libraries come from several sources under several names, so they are not depended on.
set(CPACK_DEBIAN_CUDA_PACKAGE_NAME trainhost-cuda)
set(CPACK_DEBIAN_CUDA_DESCRIPTION
    "The back end for NVIDIA GPUs. It needs their driver and cuBLAS, and uses cuDNN and NCCL.")
set(CPACK_DEBIAN_CUDA_PACKAGE_DEPENDS "trainhost (= ${PROJECT_VERSION}), libstdc++6")
include(CPack)
