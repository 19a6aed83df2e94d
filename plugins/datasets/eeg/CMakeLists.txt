pkg_check_modules(soxr QUIET IMPORTED_TARGET soxr)
if(NOT soxr_FOUND)
  message(STATUS "Leaving out the dataset plugin eeg: it needs libsoxr")
  return()
endif()

trainhost_ship_plugin(eeg
  SOURCES eeg.c inspect.c corpus.c montage.c windows.c scaling.c signals.c resample.c stimuli.c
          recording.c samples.c edf.c brainvision.c ini.c arrays.c csv.c table.c
          electrodes.c lines.c storage.c words.c
  LIBRARIES PkgConfig::soxr PkgConfig::jansson Threads::Threads m)
