"""What other packages may import beside the public names. It can change in any release."""

from taxokern.report.pages._check import write_check_page
from taxokern.report.pages._explanations import write_answers_page, write_model_page
from taxokern.report.pages._gallery import write_gallery
