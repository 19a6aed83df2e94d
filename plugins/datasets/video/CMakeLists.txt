pkg_check_modules(video_ffmpeg QUIET IMPORTED_TARGET
  libavformat>=59 libavcodec>=59 libavutil libswscale)
if(NOT video_ffmpeg_FOUND)
  message(STATUS "Leaving out the dataset plugin video: it needs the libraries of FFmpeg 5 or later")
  return()
endif()

trainhost_ship_plugin(video
  SOURCES video.c sampling.c clip.c cache.c
          listing.c manifest.c list_file.c json_lines.c text.c
          container.c decoder.c timeline.c reader.c picture.c
  LIBRARIES PkgConfig::video_ffmpeg PkgConfig::jansson m)
