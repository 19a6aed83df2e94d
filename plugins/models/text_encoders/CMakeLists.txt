pkg_check_modules(text_encoders_need QUIET IMPORTED_TARGET jansson>=2.14 libutf8proc)
if(NOT text_encoders_need_FOUND)
  message(STATUS "Leaving out the models t5 and clip: they need utf8proc and Jansson 2.14")
  return()
endif()

# The two plugins share their `predict`, and all of a tokenizer but the spelling of plain text.
add_library(text_encoders_common STATIC encoder.c tokenizer.c tokenizer_files.c unicode.c)
set_target_properties(text_encoders_common PROPERTIES
  POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
target_link_libraries(text_encoders_common PUBLIC Trainhost::sdk PkgConfig::text_encoders_need)

trainhost_ship_plugin(clip SOURCES clip/clip.c clip/byte_pairs.c clip/merges.c clip/cleaning.c
  LIBRARIES text_encoders_common)

pkg_check_modules(sentencepiece QUIET sentencepiece)
include(CheckLanguage)
check_language(CXX)
if(NOT sentencepiece_FOUND OR NOT CMAKE_CXX_COMPILER)
  message(STATUS "Leaving out the model t5: it needs libsentencepiece and a C++ compiler")
  return()
endif()
enable_language(CXX)
trainhost_ship_plugin(t5
  SOURCES t5/t5.c t5/unigram.c t5/pieces.c t5/character_map.c t5/sentence_piece.cpp
  LIBRARIES text_encoders_common sentencepiece)
target_include_directories(t5_plugin SYSTEM PRIVATE ${sentencepiece_INCLUDE_DIRS})
target_link_directories(t5_plugin PRIVATE ${sentencepiece_LIBRARY_DIRS})
set_target_properties(t5_plugin PROPERTIES
  CXX_STANDARD 17 CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
