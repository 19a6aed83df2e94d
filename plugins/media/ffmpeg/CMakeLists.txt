pkg_check_modules(media_ffmpeg QUIET IMPORTED_TARGET
  libavformat>=59 libavcodec>=59 libavfilter libavutil)
if(NOT media_ffmpeg_FOUND)
  message(STATUS "Leaving out the media plugin ffmpeg: it needs the libraries of FFmpeg 5 or later")
  return()
endif()

trainhost_ship_plugin(ffmpeg SOURCES ffmpeg.c encoding.c LIBRARIES PkgConfig::media_ffmpeg m)
