#include "lib/Runtime/Base/Descriptor.h"

#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Base/Text.h"

#include <cerrno>
#include <system_error>
#include <unistd.h>
#include <vector>

namespace kiln::runtime {

Descriptor::~Descriptor() {
  if (number >= 0)
    ::close(number);
}

bool Descriptor::write(Bytes bytes, std::optional<uint64_t> offset) const {
  for (size_t done = 0; done < bytes.size();) {
    std::span rest = bytes.subspan(done);
    ssize_t count = offset ? ::pwrite(number, rest.data(), rest.size(), *offset + done)
                           : ::write(number, rest.data(), rest.size());
    if (count >= 0)
      done += count;
    else if (errno != EINTR)
      return false;
  }
  return true;
}

bool Descriptor::copyTo(const Descriptor &other) const {
  std::vector<std::byte> chunk(1 << 18);
  while (ssize_t count = ::read(number, chunk.data(), chunk.size()))
    if (count < 0 ? errno != EINTR : !other.write(std::span(chunk).first(count)))
      return false;
  return true;
}

void throwFileError(std::string_view action, std::string_view path) {
  int reason = errno;
  throw Error(reason == ENOMEM ? Cause::OutOfMemory : Cause::Io, "cannot ", action, " ",
              quote(path), ": ", std::generic_category().message(reason));
}

} // namespace kiln::runtime
