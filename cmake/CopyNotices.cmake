# At install time, copies the notices of other projects whose code is in a package.

function(kiln_copy_notice source name)
  if(NOT EXISTS "${source}")
    message(WARNING "${source} is missing. Add the notice of ${name} to share/doc/kiln/licenses "
                    "before you pass this package on.")
    return()
  endif()
  file(REAL_PATH "${source}" source)
  file(INSTALL "${source}" DESTINATION "${CMAKE_INSTALL_PREFIX}/share/doc/kiln/licenses"
    RENAME ${name}.txt)
endfunction()

# Debian keeps a notice beside each package's documents, and the longer licences in one folder.
function(kiln_copy_notices_of_packages)
  foreach(package IN LISTS ARGN)
    set(notice /usr/share/doc/${package}/copyright)
    kiln_copy_notice(${notice} ${package})
    if(EXISTS ${notice})
      file(READ ${notice} text)
      string(REGEX MATCHALL "/usr/share/common-licenses/[A-Za-z0-9.-]*[A-Za-z0-9]" cited "${text}")
      list(REMOVE_DUPLICATES cited)
      foreach(licence IN LISTS cited)
        cmake_path(GET licence FILENAME name)
        if(EXISTS ${licence})
          kiln_copy_notice(${licence} ${name})
        endif()
      endforeach()
    endif()
  endforeach()
endfunction()
