pkg_check_modules(speech_needs QUIET IMPORTED_TARGET
  libavformat>=59.27 libavcodec>=59.37 libavutil>=57.28 jansson>=2.14 soxr zlib libutf8proc)
if(NOT speech_needs_FOUND)
  message(STATUS "Leaving out the dataset plugin speech: it needs libsoxr, zlib, utf8proc, "
                 "Jansson 2.14 and the libraries of FFmpeg 5.1 or later")
  return()
endif()

trainhost_ship_plugin(speech
  SOURCES speech.c transcripts.c selection.c reading.c inspect.c fbank.c spec_augment.c
          audio/bytes.c audio/decoder.c audio/sound.c
          listing/corpus.c listing/packing.c listing/lines.c listing/measure.c listing/folder.c listing/tar.c
          listing/manifest.c listing/lhotse.c listing/kaldi.c
          tokens/transcript.c tokens/vocabulary.c tokens/token_file.c tokens/encoding.c
  LIBRARIES PkgConfig::speech_needs Threads::Threads m)
set_source_files_properties(fbank.c spec_augment.c audio/decoder.c PROPERTIES COMPILE_OPTIONS -O3)

option(TRAINHOST_SENTENCEPIECE "Read SentencePiece models, if the library is found" ON)
if(TRAINHOST_SENTENCEPIECE)
  pkg_check_modules(sentencepiece QUIET sentencepiece)
  include(CheckLanguage)
  check_language(CXX)
endif()
if(TRAINHOST_SENTENCEPIECE AND sentencepiece_FOUND AND CMAKE_CXX_COMPILER)
  enable_language(CXX)
  target_sources(speech_plugin PRIVATE tokens/sentence_piece.cpp)
  target_include_directories(speech_plugin SYSTEM PRIVATE ${sentencepiece_INCLUDE_DIRS})
  target_link_directories(speech_plugin PRIVATE ${sentencepiece_LIBRARY_DIRS})
  # Not its .pc file's list, which adds the trainer's library and protobuf's.
  target_link_libraries(speech_plugin PRIVATE sentencepiece)
  set_target_properties(speech_plugin PROPERTIES
    CXX_STANDARD 17 CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
else()
  message(STATUS "The dataset plugin speech will not read SentencePiece models: "
                 "that needs libsentencepiece and a C++ compiler")
  target_sources(speech_plugin PRIVATE tokens/sentence_piece_absent.c)
endif()
