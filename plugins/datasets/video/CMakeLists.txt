pkg_check_modules(video_needs QUIET IMPORTED_TARGET
  libavformat>=59 libavcodec>=59 libavutil libswscale zlib libutf8proc)
if(NOT video_needs_FOUND)
  message(STATUS "Leaving out the dataset plugins video and images: "
                 "they need zlib, utf8proc and the libraries of FFmpeg 5 or later")
  return()
endif()

# The two plugins share their lists, decoders, crops, cache and most of their options.
add_library(video_common STATIC
  collection.c cache.c framing.c picture.c augmentation.c retouch.c findings.c text.c
  listing/listing.c listing/medium.c listing/classes.c listing/manifest.c listing/list_file.c
  listing/json_lines.c listing/tar.c listing/idx.c
  decoding/container.c decoding/decoder.c decoding/timeline.c decoding/reader.c
  decoding/scaler.c decoding/yuv420.c decoding/cubic.c decoding/still.c decoding/exif.c
  decoding/truncation.c)
set_target_properties(video_common PROPERTIES
  POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
set_source_files_properties(picture.c retouch.c PROPERTIES COMPILE_OPTIONS -O3)
target_link_libraries(video_common
  PUBLIC Trainhost::sdk PkgConfig::video_needs PkgConfig::jansson m)

trainhost_ship_plugin(video SOURCES video.c sampling.c clip.c playback.c LIBRARIES video_common)
trainhost_ship_plugin(images SOURCES images.c LIBRARIES video_common)
