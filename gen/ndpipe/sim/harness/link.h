// The socket between the board (remote.cpp) and a design in another process (icarus.cpp).
//
// A request is a word. One above 0 is the length of a name that follows; the answer is that
// signal's width, or 0 if there is none, and the signal joins the image. EVALUATE is followed by
// the image; the answer is the image half a clock period later, with a word more at its end: the
// number, from 1, of a signal that has an unknown bit, or 0. The image is each signal's words.
// A length with PEEK added leaves the image alone: the answer is the width, the signal's words, and
// a word that is 1 if all its bits are known.
#pragma once

#include <sys/socket.h>

#include <cerrno>
#include <cstdint>

constexpr uint32_t EVALUATE = 0, PEEK = 1u << 31;

constexpr unsigned words_for(unsigned bits) { return (bits + 31) / 32; }

// Each call returns false if the other end has gone.
struct Link {
    int socket;

    bool put(const void* data, size_t size) const {
        return whole(size, [&](size_t done) {
            return send(socket, static_cast<const char*>(data) + done, size - done, MSG_NOSIGNAL);
        });
    }

    bool get(void* data, size_t size) const {
        return whole(size, [&](size_t done) {
            return recv(socket, static_cast<char*>(data) + done, size - done, 0);
        });
    }

  private:
    template <typename Move>
    static bool whole(size_t size, Move move) {
        for (size_t done = 0; done < size;) {
            const ssize_t moved = move(done);
            if (moved > 0) done += moved;
            else if (moved == 0 || errno != EINTR) return false;
        }
        return true;
    }
};
