// Folders, labels and JSON Lines. test_images.py checks the pixels.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "inputs/image_folder.hpp"
#include "inputs/image_labels.hpp"
#include "inputs/text_lines.hpp"
#include "tests/inputs/scratch_files.hpp"

namespace hpinfer::inputs {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

class Files : public ScratchFiles {
 protected:
  std::vector<int> labels(const std::string& text,
                          std::vector<std::string> names = {"a b.jpg", "sub/c.jpg"}) {
    return read_image_labels(write("map.txt", text), {.path = root_, .names = std::move(names)}, 1000);
  }
};

TEST_F(Files, AFolderGivesItsImagesInOrderAndNoLitter) {
  for (const char* name : {"b.JPG", "a.jpeg", "n01/c.JPEG", "._a.jpeg", ".DS_Store", "Thumbs.db",
                           "val_map.txt", "__MACOSX/b.JPG", ".ipynb_checkpoints/a.jpg"})
    write(name);
  fs::create_symlink("b.JPG", root_ / "link.jpg");
  const ImageFolder images = list_images(root_.string() + "/");
  EXPECT_THAT(images.names, ElementsAre("a.jpeg", "b.JPG", "link.jpg", "n01/c.JPEG"));
  EXPECT_EQ(images.left_out, "");

  write("z.png");
  fs::create_directory_symlink(".", root_ / "loop");
  EXPECT_THAT(list_images(root_).left_out, HasSubstr("leaves out loop and 1 more"));
}

TEST_F(Files, AFolderWithoutUsableImagesIsRefused) {
  EXPECT_THAT([&] { list_images(root_ / "absent"); },
              refuses("absent: cannot list the images: No such file"));
  write("a.png");
  EXPECT_THAT([&] { list_images(root_); }, refuses("no .jpg or .jpeg files, only others such as a.png"));
  fs::create_symlink("absent", root_ / "b.jpg");
  EXPECT_THAT([&] { list_images(root_); }, refuses("b.jpg: this is a broken link"));
}

TEST_F(Files, AFilePastItsLimitIsRefusedUnread) {
  fs::resize_file(write("big"), max_text_file_bytes + 1);
  EXPECT_THAT([&] { read_jpeg(root_ / "big"); }, refuses("256 MiB at most"));
  EXPECT_THAT([&] { read_text_lines(root_ / "big"); }, refuses("1024 MiB at most"));
  EXPECT_THAT([&] { read_text_lines(root_); }, refuses("cannot read it: Is a directory"));
}

TEST_F(Files, LabelsReadAlikeHoweverTheyWereSaved) {
  for (const char* text :
       {"a b.jpg 999\nsub/c.jpg 0\n", "# classes\nother.jpg 5\nc.jpg\t0\n\n./a b.jpg   999 ",
        "\ufeff\"a b.jpg\",\"999\"\r\n,\r\nsub\\c.jpg,0\r\n", "a b.jpg;999\rsub/c.jpg; 0\rsub/c.jpg;0"})
    EXPECT_THAT(labels(text), ElementsAre(999, 0)) << text;
}

TEST_F(Files, DoubtfulLabelsAreRefused) {
  EXPECT_THAT([&] { labels(""); }, refuses("map.txt: it holds no labels"));
  EXPECT_THAT([&] { labels("file,label\n"); }, refuses("map.txt:1: file,label: expected an image's name"));
  EXPECT_THAT([&] { labels("65\n970\n"); }, refuses("map.txt:1: 65: expected an image's name"));
  EXPECT_THAT([&] { labels("c.jpg 1000"); }, refuses("classes are 0 to 999"));
  EXPECT_THAT([&] { labels("c.jpg -1"); }, refuses("classes are 0 to 999"));
  EXPECT_THAT([&] { labels("c.jpg 1\nc.jpg 2"); }, refuses("map.txt:2: c.jpg 2: line 1 gives"));
  EXPECT_THAT([&] { labels("c.jpg 1"); }, refuses("no line for a b.jpg"));
  EXPECT_THAT(([&] { labels("c.jpg 1", {"x/c.jpg", "y/c.jpg"}); }), refuses("no line for x/c.jpg"));
}

TextLines parse(std::string_view text) { return parse_text_lines("in.jsonl", text); }

TEST(TextLines, ReadsAListOrIndentedObjectsAsItDoesLines) {
  for (const char* text :
       {R"([{"text": "a\"]},", "output_len": 3, "wait": {"s": [1]}}, "b"])",
        "[\r\n {\r\n  \"text\": \"a\\\"]},\", \"max_tokens\": 3, \"wait\": 1\r\n },\r\n \"b\"\r\n]\r\n",
        "{\n \"text\": \"a\\\"]},\", \"output_length\": 3, \"wait\": 1\n}\n{\n \"text\": \"b\"\n}"}) {
    const TextLines lines = parse(text);
    ASSERT_EQ(lines.samples.size(), 2) << text;
    EXPECT_EQ(lines.samples[0].text + lines.samples[1].text, "a\"]},b");
    EXPECT_EQ(lines.samples[0].output_tokens, 3);
    EXPECT_THAT(lines.other_keys, ElementsAre("wait"));
  }
  EXPECT_THAT([] { parse("[\n [1],\n {\"a\": []}\n]"); }, refuses("in.jsonl:3: it has neither"));
  EXPECT_THAT([] { parse("[\n [1],\n [2]"); }, refuses("the list has no end"));
  EXPECT_THAT([] { parse("[\"a\"]\n[\"b\"]"); }, refuses("in.jsonl:2: more follows"));
}

TEST(TextLines, EachFormOfASample) {
  const auto samples = parse(
                           "\ufeff[1, 2.0]\r\n\r\n\"caf\\u00e9\\n\"\r\n"
                           R"({"prompt": [3], "max_tokens": 9, "label": null, "id": {}})"
                           "\n"
                           R"({"text": "both", "input_ids": [0, 4, 5], "attention_mask": [0, 1, 1]})")
                           .samples;
  ASSERT_EQ(samples.size(), 4U);
  EXPECT_THAT(samples[0].tokens, ElementsAre(1, 2));
  EXPECT_FALSE(samples[0].output_tokens || samples[2].label);
  EXPECT_EQ(samples[1].text, "caf\u00e9\n");
  EXPECT_EQ(samples[1].line, 3U);
  EXPECT_THAT(samples[2].tokens, ElementsAre(3));
  EXPECT_EQ(samples[2].output_tokens, 9);
  EXPECT_EQ(samples[3].text, "both");
  EXPECT_THAT(samples[3].tokens, ElementsAre(4, 5));
  EXPECT_EQ(parse(R"({"tokens": [1], "label": 7})").samples[0].label, 7);
}

TEST(TextLines, ABadLineIsNamed) {
  for (const auto& [line, cause] :
       {std::pair{"plain words", "not valid JSON at column 1"},
        {"[", "not valid JSON"},
        {"\"caf\xE9 noir\"", "this is not UTF-8"},
        {"[]", "the sample is empty"},
        {"5", "this is neither text nor"},
        {"[[1], [2]]", "this is a list of several samples"},
        {"[1e999]", "a number is too large"},
        {"[-1]", "a token id must be a whole number from 0 to 2147483647, not -1"},
        {"[1.5]", "a token id must"},
        {"[4294967297]", "a token id must"},
        {R"(["the"])", "a token id must"},
        {R"({"article": "a"})", "it has neither input_ids nor text"},
        {R"({"tokens": 5})", "the token ids are not a list"},
        {R"({"text": "a", "prompt": "b"})", "it has both text and prompt"},
        {R"({"tokens": [1], "attention_mask": [1, 1]})", "attention_mask must"},
        {R"({"text": "a", "output_tokens": 0})", "the count of output tokens must"},
        {R"({"text": "a", "label": 1})", "it has a label, unlike line 1"}})
    EXPECT_THAT([text = fmt::format("[1]\n{}", line)] { parse(text); },
                refuses(fmt::format("in.jsonl:2: {}", cause)));
  EXPECT_THAT([] { parse(" \n"); }, refuses("holds no samples"));
  EXPECT_THAT([] { parse(std::string(100'000, '[') + std::string(100'000, ']')); },
              refuses("several samples"));
}

TEST(TextLines, Limits) {
  EXPECT_THAT([] { parse(std::string(max_text_line_bytes + 1, '[')); }, refuses("16 MiB at most"));
  std::string text;
  for (std::size_t line = 0; line <= max_text_samples; ++line) text += "x\n";
  EXPECT_THAT([&] { parse(text); }, refuses("2000000 samples at most"));
}

TEST(TextLines, IdsMustSuitTheModel) {
  const TextLines lines = parse("[1]\n[9, 0, 3]");
  lines.require_tokens(10, 3);
  EXPECT_THAT(([&] { lines.require_tokens(9, 3); }), refuses("in.jsonl:2: it has the token id 9"));
  EXPECT_THAT(([&] { lines.require_tokens(10, 2); }), refuses("in.jsonl:2: it has 3 tokens"));
  EXPECT_THAT(([] { parse("\"words\"").require_tokens(10, 3); }), refuses("hpinfer-report tokenize"));
}

}  // namespace
}  // namespace hpinfer::inputs
