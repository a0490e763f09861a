#include "client/cli/Text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <bit>
#include <clocale>
#include <cwchar>

namespace kiln {
namespace {

/// One character, or one byte that is not part of any.
struct Character {
  std::string_view bytes;
  char32_t code;
  bool valid;
};

/// Takes the first character off `text`, which must not be empty.
Character takeCharacter(std::string_view &text) {
  // By length in bytes: the lowest code that needs so many.
  constexpr char32_t kLowest[] = {0, 0, 0x80, 0x800, 0x10000};
  auto first = static_cast<unsigned char>(text.front());
  size_t length = std::countl_one(first);
  Character character{.bytes = text.substr(0, 1), .code = first, .valid = length == 0};
  if (length >= 2 && length <= 4 && length <= text.size()) {
    char32_t code = first & (0x7f >> length);
    bool continued = true;
    for (unsigned char next : text.substr(1, length - 1)) {
      continued &= (next & 0xc0) == 0x80;
      code = code << 6 | (next & 0x3f);
    }
    if (continued && code >= kLowest[length] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff))
      character = {.bytes = text.substr(0, length), .code = code, .valid = true};
  }
  text.remove_prefix(character.bytes.size());
  return character;
}

bool isControl(char32_t code) {
  return (code < 0x20 && code != '\t') || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

std::string spellOut(const Character &character) {
  auto code = static_cast<uint32_t>(character.code);
  return character.bytes.size() == 1 ? absl::StrFormat("\\x%02x", code) : absl::StrFormat("\\u%04x", code);
}

/// What a terminal is given for one character.
struct Glyph {
  std::string text;
  size_t columns;
};

Glyph takeGlyph(std::string_view &text) {
  Character character = takeCharacter(text);
  if (!character.valid || isControl(character.code)) {
    std::string spelling = spellOut(character);
    return {spelling, spelling.size()};
  }
  if (character.bytes.size() == 1)
    return {std::string(character.bytes), 1};
  // The text is UTF-8 whatever the user's locale is.
  static const locale_t utf8 = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  locale_t before = ::uselocale(utf8);
  int columns = ::wcwidth(static_cast<wchar_t>(character.code));
  ::uselocale(before);
  return {std::string(character.bytes), columns < 0 ? 1 : static_cast<size_t>(columns)};
}

} // namespace

std::string escapeText(std::string_view text) {
  std::string escaped;
  while (!text.empty())
    escaped += takeGlyph(text).text;
  return escaped;
}

std::string escapeInvalidUtf8(std::string_view text) {
  std::string escaped;
  while (!text.empty()) {
    Character character = takeCharacter(text);
    escaped += character.valid ? std::string(character.bytes) : spellOut(character);
  }
  return escaped;
}

std::string getBlanksUnder(std::string_view text) {
  std::string blanks;
  while (!text.empty()) {
    Glyph glyph = takeGlyph(text);
    blanks.append(glyph.columns, glyph.text == "\t" ? '\t' : ' ');
  }
  return blanks;
}

std::string fitToWidth(std::string_view text, size_t columns) {
  std::string fitted;
  while (!text.empty()) {
    Glyph glyph = takeGlyph(text);
    if (glyph.columns > columns)
      break;
    columns -= glyph.columns;
    fitted += glyph.text == "\t" ? " " : glyph.text;
  }
  return fitted;
}

std::string quoteForShell(std::string_view text) {
  auto isPlain = [](char c) { return absl::ascii_isalnum(c) || absl::StrContains("/._-", c); };
  std::string word(text);
  if (!word.empty() && std::ranges::all_of(word, isPlain))
    return word;
  // A pasted tab would ask the shell for completions.
  if (escapeText(word) == word && !absl::StrContains(word, '\t'))
    return "'" + absl::StrReplaceAll(word, {{"'", R"('\'')"}}) + "'";
  word = "$'";
  for (char c : text)
    word += isPlain(c) ? std::string(1, c) : absl::StrFormat("\\%03o", static_cast<unsigned char>(c));
  return word + "'";
}

std::string formatTable(const Table &rows) {
  constexpr size_t kGap = 2;
  std::vector<size_t> widths;
  for (const auto &row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], getBlanksUnder(row[column]).size());
  }
  std::string text;
  for (const auto &row : rows) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column) {
      line += escapeText(row[column]);
      line.append(widths[column] - getBlanksUnder(row[column]).size() + kGap, ' ');
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

} // namespace kiln
