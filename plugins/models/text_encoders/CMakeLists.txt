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
trainhost_ship_plugin(t5 SOURCES t5/t5.c t5/unigram.c t5/pieces.c t5/character_map.c t5/protobuf.c
  LIBRARIES text_encoders_common)
